"""Crash report -> verdict: clean the paste, parse it into one model, judge the model, advise."""
