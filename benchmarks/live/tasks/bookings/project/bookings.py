def free(bookings, opens, closes):
    bookings.sort()
    spans, start = [], opens
    for begins, ends in bookings:
        spans.append((start, begins))
        start = ends
    return [*spans, (start, closes)]
