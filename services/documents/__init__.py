"""Cases from documents: a model writes questions from a team's own documents, and a person accepts them."""
