"""The guesswork that hand-made tables need: dialects, headers, spellings of numbers and dates, summary rows."""
