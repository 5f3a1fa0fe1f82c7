"""Builder: it proposes tests and fixes, and changes nothing until someone accepts them."""
