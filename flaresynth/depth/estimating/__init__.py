"""Runs a transformers depth model. Only depth workers import this package.

A photo's depth must not depend on the other photos or on the number of workers. So a GPU always
gets batches of one shape, and the CPU runs each photo alone on one thread, many at a time.
"""
