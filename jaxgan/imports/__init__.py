"""Turning the networks that other programs have trained into workdirs."""
