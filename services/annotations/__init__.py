"""What people say of a judge's scores, and how far the judge agrees with them."""
