def parse(text):
    return int(text.removesuffix("s"))
