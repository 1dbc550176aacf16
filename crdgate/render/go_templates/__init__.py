"""The Go templates of ApplicationSets and ResourceSets, evaluated by helm."""

from crdgate.render.go_templates.dialects import ARGO_CD, FLUX_OPERATOR, HELM
from crdgate.render.go_templates.evaluator import Evaluator, TemplateError, helm_is_missing
from crdgate.render.go_templates.translation import pattern

__all__ = ["ARGO_CD", "FLUX_OPERATOR", "HELM", "Evaluator", "TemplateError", "helm_is_missing", "pattern"]
