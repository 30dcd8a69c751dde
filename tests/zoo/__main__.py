"""`python -m zoo NAME` is that member as a port."""

import sys

import numpy as np

from logitcheck.adapters.serving import claim_pipes, serve

from . import FAULTY, SOUND

np.seterr(all="ignore")
member = (FAULTY | SOUND)[sys.argv[1]]()
serve(claim_pipes(), member.hello(), member.answer)
