"""Puts seeded random schemas, objects and updates to a real kube-apiserver and to crdgate, and compares the answers.

python -m tests.admission.differential --cases 20000 --seed 1
"""
