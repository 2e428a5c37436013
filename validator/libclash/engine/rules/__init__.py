"""The rules: Scene -> Judgements. One file a rule, and none of them prints or changes anything."""
