"""python -m jaxgan"""

from jaxgan.cli.commands import main

main()
