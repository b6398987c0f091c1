"""One module for each demo. Its main() tells the story, and gives 0 if it went as told."""
