"""Calls between the processes of one host, over Unix sockets and shared memory.

A Ray call costs each side about half a millisecond and copies its arrays. These calls cost about a
tenth of that, and a large array is written once and then read in place. They need Linux, and
another system makes Ray calls instead.
"""
