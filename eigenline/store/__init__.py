"""What is kept on disk: models, result folders and data sets. Every format has a version, and none is a pickle."""
