"""Predict, mend and test native-library clashes between conda and pip packages."""
