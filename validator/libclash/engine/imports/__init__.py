"""Python source -> load events. The source is read and partly evaluated over known constants; it is never run."""
