"""`python -m zoo NAME` is that member as a port."""

import sys

import numpy as np

from logitcheck.adapters.serving import claim_pipes, serve
from logitcheck.model import Hello
from logitcheck.names import FEATURES

from . import FAULTY, SOUND

np.seterr(all="ignore")
member = (FAULTY | SOUND)[sys.argv[1]]()
hello = Hello(1, sys.argv[1], member.ops, member.dtypes, FEATURES, member.fixed_order)
serve(claim_pipes(), hello, member.answer)
