"""Compiled code. A kernel given arrays whose last axis holds lanes is vector code, and without that axis scalar code."""
