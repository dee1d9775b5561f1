# From a table of sales to a PDF. The first stage can only read, and the second can write only a PDF.
#
#   cd examples/packs/report
#   wardian pack run report.domain.yaml --base-dir data --input '{"table": "sales.csv"}'
#
# yaml-language-server: $schema=../../../docs/pack.schema.json
id: report
version: 1.0.0
name: Sales report

taskSchemas:
  - id: report
    version: 1
    taskType: report
    inputSchema:
      type: object
      required: [table]
      properties:
        table: {type: string, description: A CSV or Excel file.}
    outputContractRef: report

outputContracts:
  - id: report
    version: 1
    schema:
      type: object
      required: [file, headline]
      properties:
        file: {type: string, pattern: '\.pdf$'}
        headline: {type: string, maxLength: 120}

tools:
  - {id: execute_javascript, version: 1, description: Work every figure out in code., inputSchema: {}, sideEffectLevel: none}

policies:
  - id: reading
    version: 1
    rules:
      - {id: read, version: 1, effect: allow, sideEffectLevels: [none, read]}
  - id: pdf-only
    version: 1
    rules:
      - {id: pdf, version: 1, effect: allow, scopes: [fs-write], expression: 'matches(input.path, "\.pdf$")'}

evaluationProfiles:
  - id: wrote-it
    version: 1
    type: tool_trace
    rubric: {contains: {pattern: '^fs-write\.'}}
  # Nothing refers to this one, so `pack test` holds the recorded cases to it.
  - id: frugal
    version: 1
    type: cost
    rubric: {properties: {steps: {maximum: 12}}}

workflows:
  - id: main
    version: 1
    initialState: Analyse
    terminalStates: [Completed, Failed]
    states:
      - id: Analyse
        goal: Read the table with readTable from host:fs-read. Count its rows, and total the revenue by product.
        allowedTools: [execute_javascript]
        policyRefs: [reading]
        outputContract:
          type: object
          required: [rows, revenue]
          properties:
            rows: {type: integer}
            revenue: {type: object, additionalProperties: {type: number}}
      - id: Write
        goal: Write report.pdf, one page with the main finding, a chart and a table.
        allowedTools: [execute_javascript]
        policyRefs: [reading, pdf-only]
        requiredSkills: [pdf-expert]
        requiredPromptRefs: [{id: house-style}]
        evaluationRefs: [wrote-it]
        retryPolicy: {maxAttempts: 2}
      - {id: Completed, goal: Name the report.}
      - {id: Failed, goal: There is nothing to report.}
    transitions:
      - {from: Analyse, to: Write, guard: rows > 0}
      - {from: Analyse, to: Failed}
      - {from: Write, to: Completed}
      - {from: Write, to: Failed}
