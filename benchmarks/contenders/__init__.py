"""One module a contender. Each function takes a wire, a URL and a variant, and gives one call.

typed: gives an Invoice        concurrent: the same, awaited
loop: gives the final text     stream: gives an Order, having read every partial on the way
"""
