# A refund desk. Small refunds go through, larger ones wait for a person, and `runs undo` takes one back.
#
#   cd examples/packs/refunds
#   wardian pack run refunds.domain.yaml --app shop.py --input '{"order": "A-100", "complaint": "The glass is cracked."}'
#   wardian runs approve RUN --app shop.py
#
# yaml-language-server: $schema=../../../docs/pack.schema.json
id: refunds
version: 1.0.0
name: Refund desk
description: You work at the refund desk of a plant shop. Amounts are in euros.

taskSchemas:
  - id: complaint
    version: 1
    taskType: complaint
    inputSchema:
      type: object
      required: [order, complaint]
      properties:
        order: {type: string}
        complaint: {type: string}
    outputContractRef: reply

outputContracts:
  - id: reply
    version: 1
    schema:
      type: object
      required: [refunded, message]
      properties:
        refunded: {type: number, minimum: 0}
        message: {type: string, description: What the customer reads.}

tools:
  - id: find_order
    version: 1
    description: Look an order up.
    sideEffectLevel: read
    inputSchema: {type: object, required: [order], properties: {order: {type: string}}}
  - id: refund
    version: 1
    description: Pay money back. An order can be refunded once.
    sideEffectLevel: external_effect
    inputSchema:
      type: object
      required: [order, amount]
      properties:
        order: {type: string}
        amount: {type: number, exclusiveMinimum: 0}
    # A refund of more than was paid breaks this. It is compensated at once, and goes to a person.
    outputSchema: {type: object, required: [balance], properties: {balance: {type: number, minimum: 0}}}

policies:
  - id: limits
    version: 1
    defaultEffect: deny
    rules:
      - {id: reading, version: 1, effect: allow, sideEffectLevels: [none, read]}
      - {id: small, version: 1, effect: allow, scopes: [refund], expression: input.amount <= 20}
      - id: large
        version: 1
        description: It is over 20 euros.
        effect: require_human_review
        scopes: [refund]
        expression: input.amount <= 500

businessRules:
  - id: thirty-days
    version: 1
    scope: domain
    effect: guidance
    description: Goods that arrived damaged or dead are refunded in full, up to 30 days after delivery.

evaluationProfiles:
  - id: looked-first
    version: 1
    type: tool_trace
    rubric: {contains: {const: find_order}}

workflows:
  - id: main
    version: 1
    initialState: Assess
    terminalStates: [Completed, Failed]
    states:
      - id: Assess
        goal: Look the order up, and decide whether a refund is due and how much.
        allowedTools: [find_order]
        policyRefs: [limits]
        evaluationRefs: [looked-first]
        outputContract:
          type: object
          required: [due]
          properties:
            due: {type: number, minimum: 0}
      - id: Pay
        goal: Refund what is due, then tell the customer what was really paid.
        allowedTools: [refund]
        policyRefs: [limits]
      - id: Decline
        goal: Tell the customer, kindly, why there is no refund.
      - {id: Completed, goal: Return the reply.}
      - {id: Failed, goal: Leave the complaint to a person.}
    transitions:
      - {from: Assess, to: Pay, guard: due > 0}
      - {from: Assess, to: Decline}
      - {from: Assess, to: Failed}
      - {from: Pay, to: Completed}
      - {from: Pay, to: Failed}
      - {from: Decline, to: Completed}

regressionCases:
  - id: cracked-case
    version: 1
    fixtureRefs: [{id: cracked-case}]
    requiredChecks: [state_path, tool_calls, policy_decisions, output_contract]
