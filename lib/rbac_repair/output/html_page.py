"""The page's template, style and script."""

STYLE = """
:root { color-scheme: light dark; --soft: #59636e; --line: #d1d9e0; --fill: #f6f8fa; --error: #b42318;
  --warning: #8a5a00; --info: #0b5cad; }
@media (prefers-color-scheme: dark) {
  :root { --soft: #a3adb8; --line: #3d444d; --fill: #1c2128; --error: #ff8f85; --warning: #e3b341; --info: #79b8ff; }
}
body { font: 15px/1.45 system-ui, sans-serif; max-width: 82rem; margin: 2rem auto; padding: 0 1.25rem; }
h1 { margin-bottom: .25rem; }
h2 { margin-top: 2.25rem; }
p, td, dd { overflow-wrap: anywhere; }
.verdict { font-size: 1.2rem; margin-top: 0; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .2rem 1.25rem; }
dd { margin: 0; }
dt, small, output, .note { color: var(--soft); }
small { display: block; }
input { font: inherit; padding: .3rem .5rem; width: min(22rem, 60%); margin: 0 .5rem; }
table { border-collapse: collapse; width: 100%; margin-top: .75rem; }
th, td { text-align: left; vertical-align: top; padding: .6rem .75rem .6rem 0; border-bottom: 1px solid var(--line); }
th, .word { white-space: nowrap; }
tr { break-inside: avoid; }
ul { margin: 0; padding: 0; list-style: none; }
summary { cursor: pointer; color: var(--soft); }
.error { color: var(--error); }
.warning { color: var(--warning); }
.info { color: var(--info); }
.path { display: flex; flex-wrap: wrap; align-items: center; gap: .75rem 0; margin: 0; padding: 0; list-style: none; }
.path li { display: flex; align-items: center; max-width: 100%; }
.who { border: 1px solid var(--soft); border-radius: .4rem; background: var(--fill); padding: .3rem .6rem;
  max-width: 13rem; font-weight: 600; font-size: .9rem; }
.who small { font-weight: 400; }
.admin { border: 2px solid var(--error); color: var(--error); }
#use td { min-width: 6rem; }
#use td:nth-child(3) { min-width: 18rem; }
.step { width: 15rem; margin: 0 .5rem; text-align: center; font-size: .85rem; }
.arrow { position: relative; border-top: 2px solid var(--soft); margin: .35rem 0; }
.arrow::after { content: ""; position: absolute; right: -6px; top: -7px; border: 6px solid transparent;
  border-right: 0; border-left: 9px solid var(--soft); }
@media print { .filter { display: none; } body { font-size: 11px; margin: 0; } }
"""

SCRIPT = """
for (const filter of document.querySelectorAll(".filter")) {
  const input = filter.querySelector("input");
  const rows = [...filter.nextElementSibling.tBodies[0].rows].map(row => [row, row.textContent.toLowerCase()]);
  const apply = () => {
    const words = input.value.toLowerCase().split(/\\s+/);
    for (const [row, text] of rows) row.hidden = !words.every(word => text.includes(word));
    filter.querySelector("output").value = `${rows.filter(([row]) => !row.hidden).length} of ${rows.length}`;
  };
  input.addEventListener("input", apply);
  filter.hidden = false;
  apply();
}
"""

PAGE = """\
{% macro filter() %}
<div class="filter" hidden><label>Filter<input type="search"></label><output></output></div>
{% endmacro %}
{% macro listed(items, shown=4) %}
<ul>{% for item in items[:shown] %}<li>{{ item }}</li> {% endfor %}</ul>
{% if items[shown:] %}
<details><summary>{{ items[shown:] | length }} more</summary>
<ul>{% for item in items[shown:] %}<li>{{ item }}</li> {% endfor %}</ul></details>
{% endif %}
{% endmacro %}
{% macro who(name) %}
{% set parts = name.split(":") %}
{% if parts[:2] == ["system", "serviceaccount"] %}
<div class="who"><small>system:serviceaccount:</small>{{ parts[2:] | join(":") }}</div>
{% else %}
<div class="who">{{ name }}</div>
{% endif %}
{% endmacro %}
{% macro table(id, findings) %}
{{ filter() }}
<table id="{{ id }}">
<thead><tr><th>Severity</th><th>Code</th><th>Finding</th></tr></thead>
<tbody>
{% for finding in findings %}
<tr><td class="word {{ finding.severity }}">{{ finding.severity }}</td> <td class="word">{{ finding.code }}</td>
<td>{{ finding.message }} <small>{{ finding.fix }}</small>
{% for key in ("namespaces", "subjects") if finding.details[key] %}
<details><summary>All {{ key }}</summary>{{ finding.details[key] | join(", ") }}</details>
{% endfor %}
</td></tr>
{% endfor %}
</tbody>
</table>
{% endmacro %}
{% set about = scope.details if scope else {} %}
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{{ allowed | safe }}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{{ "Access review, " ~ about.time[:10] if scope else "rbac-repair" }}</title>
<style>{{ style | safe }}</style>
</head>
<body>
<h1>{{ "Kubernetes access review" if scope else "rbac-repair" }}</h1>
<p class="verdict{{ "" if report.ok else " error" }}">{{ report.summary }}</p>
{% if scope %}
<dl>
<dt>API server</dt><dd>{{ about.server or "not recorded" }}</dd>
<dt>Cluster ID</dt><dd>{{ about.uid ~ " (the UID of kube-system)" if about.uid else "not recorded" }}</dd>
<dt>Kubernetes</dt><dd>{{ about.kubernetes or "not recorded" }}</dd>
<dt>Authorization</dt><dd>{{ report.mode.observed or "unknown" }}</dd>
<dt>{{ "Cluster read" if about.source == "cluster" else "Snapshot taken" }}</dt>
<dd>{{ about.read or "not recorded" }}</dd>
<dt>Page made</dt><dd>{{ about.time }}</dd>
<dt>Audit log</dt>
{% if about.log %}
<dd>{{ about.log.requests }} requests{{ ", %(first)s to %(last)s" % about.log if about.log.first else "" }}</dd>
{% else %}
<dd>none given, so unused access was not reviewed</dd>
{% endif %}
</dl>
{% if grave %}
<h2>Errors</h2>
{{ table("errors", grave) -}}
{% endif %}
<h2>Paths to cluster admin</h2>
<p class="note">{{ scope.message }}</p>
{% endif %}
{% if cut %}
<p><strong>{{ cut.message }}</strong></p>
{% endif %}
{% if paths %}
{{ filter() }}
<table id="paths">
<thead><tr><th>Severity</th><th>The shortest path, with the bindings that allow each step</th></tr></thead>
<tbody>
{% for finding in paths %}
<tr><td class="word {{ finding.severity }}">{{ finding.severity }}</td>
<td><ol class="path">
<li>{{ who(finding.details.subject) }}</li>
{% for step in finding.details.steps %}
<li><div class="step">{{ step.action }}{{ ", if " ~ step.assumes if step.assumes else "" }}
<div class="arrow"></div>
{% for binding in step.bindings or ["needs no binding"] %}<small>{{ binding }}</small> {% endfor %}</div>
{% if loop.last %}
<div class="who admin">cluster admin</div></li>
{% else %}
{{ who(step.becomes or "itself, with that role") }}</li>
{% endif %}
{% endfor %}
</ol></td></tr>
{% endfor %}
</tbody>
</table>
{% elif scope %}
<p>{{ "None is listed, but the errors above mean that this is no all-clear." if grave else "None was found." }}</p>
{% endif %}
{% if uses %}
<h2>Use of bindings</h2>
{{ filter() }}
<table id="use">
<thead><tr><th>Verdict</th><th>Binding</th><th>Subjects</th><th>Not seen in use</th><th>Used</th></tr></thead>
<tbody>
{% for label, finding in uses %}
{% set facts = finding.details %}
<tr><td class="word {{ finding.severity }}">{{ label }}</td>
<td>{{ facts.binding }} <small>{{ facts.role }}</small></td>
<td>{{ listed(facts.subjects) }}</td>
<td>{{ listed(facts.unused or facts.unknown or []) }}
{% for wildcard in facts.wildcards %}<div>the rest of {{ wildcard }}</div> {% endfor %}
{% for reason in facts.reasons %}<small>{{ reason }}</small> {% endfor %}</td>
<td>{{ listed(facts.used) }}</td></tr>
{% endfor %}
</tbody>
</table>
{% endif %}
{% if dated %}
<h2>When bindings were last used</h2>
{{ filter() }}
<table id="last-used">
<thead><tr><th>Binding</th><th>Last used</th><th>By</th></tr></thead>
<tbody>
{% for facts in dated %}
<tr><td>{{ facts.binding }}</td><td>{{ facts.last_used }}</td><td>{{ facts.subject }}</td></tr>
{% endfor %}
</tbody>
</table>
{% endif %}
{% if others %}
<h2>{{ "Other findings" if scope else "Findings" }}</h2>
{{ table("findings", others) -}}
{% endif %}
<script>{{ script | safe }}</script>
</body>
</html>
"""
