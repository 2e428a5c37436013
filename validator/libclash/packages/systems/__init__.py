"""The files of the machine that is judged: this one, a root folder or an image."""
