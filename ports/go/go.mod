module logitcheck

go 1.22
