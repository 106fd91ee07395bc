"""Plots, text and HTML for tables that other layers computed.

A plot is a list of `panels.Panel`s, which `panels.arrange` lays out in a figure. Colours and labels come from
`style`, where users' text stays text. No plot uses pyplot or changes rcParams, so all work without a screen and
from any thread.

A report is a list of sections made of the blocks in `page`, which escapes every string. Pictures of width
`figures.HALF` stand two abreast on a desktop and one above the other on a phone, so prefer them to wide ones.
`page.fragment` gives the same blocks as HTML for a notebook.
"""
