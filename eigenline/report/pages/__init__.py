"""The HTML pages and the Markdown artifact, with the figures behind them."""
