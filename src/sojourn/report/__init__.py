"""Plots, text and HTML for tables that other layers computed.

A plot takes its axes from `figures.panel` or `figures.grid`, its colours and labelling from `style`, and returns
the figure. No plot uses pyplot or changes rcParams, so all work without a screen and from any thread.

    figure, ax = figures.panel(ax)                    # the caller's axes, or a new figure
    lines = [ax.plot(x, y, color=colour)[0] for y, colour in zip(ys, style.colours(len(ys)))]
    style.label(ax, x="length", y=column)             # users' text stays text; elsewhere use style.plain
    style.legend(ax, lines, names)

A report is a list of sections made of the blocks in `page`, which escapes every string. Pictures of width
`figures.HALF` stand two abreast on a desktop and one above the other on a phone, so prefer them to wide ones.

    blocks = [page.Text("..."), page.Table(frame), page.Picture.of(figure, "What to see in it.")]
    page.write(path, page.document("Title", "Subtitle", [page.Section("What was found", blocks)]))

`page.fragment(blocks)` gives the same blocks as HTML for a notebook's `_repr_html_`.
"""
