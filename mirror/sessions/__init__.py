"""Keeps logged-in traffic working on targets that issue other tokens and ids than the primary does.

`tracker.Tracker` is the entry point. An exchange passes through the package in this order:

1. `fields` lists the values in the request and in the primary's reply, and `names` tells what each one is for.
   `extraction` reads them from each part of a message, `body_fields` keeps a body's, and `layout` spares it the
   parsing of JSON. `path_plans` keeps what a path says apart from its ids.
2. `issued_fields` finds the values that the reply issues. They are kept in a `store`, under keys from `scopes`.
3. `dependencies` finds earlier issued values in the request. With `identity`, that gives its session and dependencies.
   `sightings` remembers which values production has shown, and `supplied_headers` keeps test credentials off anonymous
   requests.
4. `rewriting` puts each target's own values into the request, and the pipeline sends it.
5. `target_results` reads the answers. If they repeat the primary's reply to a read, next to nothing is left to do.
   `rejection` tells whether a target turned the request down, and `missed_start` whether it lacked an earlier step.
6. `correlation` pairs each newly issued value with the one that the target has in the same place, and `pairing`
   weighs the evidence that they count as equal. `following` pairs other random values, only to rewrite requests.
7. `rewriting` turns the target's values in its reply back into the primary's, so that the two replies can be compared.
   `equivalence` recognises, during the comparison, the ids and times that could not be replaced beforehand.
8. `writes` logs the writes that a target missed or that raced, and `write_excuses` says what those can explain.

The package only states facts and attaches an `Excuse`. `mirror.decide` decides whether a difference counts.

Terms (the classes are in `steps`):

- A *step* is one exchange, with what this package knows about it.
- An *issued value* is a token, cookie, cursor, ETag or id that a server generated and a client may send back.
- A *target value* is what one target issued in its place. *Correlation* is the pairing of the two.
- A *guess* is an issued value that may as well be stored or computed data. Later traffic can withdraw its pair.
- A *dependency* of a request is an earlier exchange that issued a value which the request uses.
- A *session* is the requests of one user, from the login on.
- A *resource* is a kind of *object*, under one normalised name: `/orders/7` names the object 7 of the resource `order`.
- A *distinctive* value is recognised wherever it stands. Any other, such as `7`, is looked up only within its *scope*.
- The *expected* reply is the one that the candidate's is compared with: the primary's, or in a replay the baseline's.
"""
