"""Storage formats. A source gives episodes, rows and frames, and knows nothing of windows."""
