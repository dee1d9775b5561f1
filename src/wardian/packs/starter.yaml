# Run it:   wardian pack run FILE --input '{"message": "I was charged twice."}'
# Check it: wardian pack check FILE
id: ID
version: 0.1.0
name: Answer a message

taskSchemas:
  - id: answer
    version: 1
    taskType: message
    inputSchema:
      type: object
      required: [message]
      properties:
        message: {type: string}
    outputContractRef: reply

outputContracts:
  - id: reply
    version: 1
    schema:
      type: object
      required: [reply]
      properties:
        reply: {type: string}

workflows:
  - id: main
    version: 1
    initialState: Triage
    terminalStates: [Completed, Failed]
    states:
      # A stage's answer, if it is a JSON object, joins the variables that guards read.
      - id: Triage
        goal: Decide whether the message is urgent.
        outputContract:
          type: object
          required: [urgent]
          properties:
            urgent: {type: boolean}
      - id: Escalate
        goal: Write a short reply that says a person will take over.
      - id: Reply
        goal: Write a short, helpful reply.
      - {id: Completed, goal: Return the reply.}
      - {id: Failed, goal: Give up.}
    transitions:
      # The first one whose guard holds is taken. One to Failed, with no guard, is taken if the stage fails.
      - {from: Triage, to: Escalate, guard: urgent == true}
      - {from: Triage, to: Reply}
      - {from: Triage, to: Failed}
      - {from: Escalate, to: Completed}
      - {from: Reply, to: Completed}
