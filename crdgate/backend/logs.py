"""Logging, alike in every process of the service."""

import logging


def start_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    for package in ("crdgate", "crdgate_service", "crdgate_workers"):
        logging.getLogger(package).setLevel(logging.INFO)
