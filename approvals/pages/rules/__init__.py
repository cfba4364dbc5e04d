"""Pure helpers of the pages. No Django."""
