"""Small YAML that stands for a great deal."""


def nested(first, form, levels):
    """A mapping whose values are `first`, and then `form` around nine aliases of the value before."""
    lines = (f"v{at + 1}: &v{at + 1} {form.format(', '.join([f'*v{at}'] * 9))}\n" for at in range(levels))
    return f"v0: &v0 {first}\n" + "".join(lines)
