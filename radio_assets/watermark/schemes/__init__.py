"""One file for each scheme. The file gives the scheme its name, and defines `SCHEME`."""
