openapi: 3.0.3
info: {title: Shop, version: 1}
servers: [{url: "https://shop.invalid/v1"}]
paths:
  /orders:
    get:
      operationId: listOrders
      summary: List orders.
      parameters:
        - {name: limit, in: query, schema: {type: integer, maximum: 100}}
        - {name: state, in: query, required: true, schema: {type: string, enum: [open, closed]}}
        - {name: tag, in: query, schema: {type: array, items: {type: string}}}
      responses: {200: {description: Orders}}
  /orders/{id}:
    parameters:
      - $ref: "#/components/parameters/Id"
    delete:
      responses: {204: {description: Gone}}
  /orders/{id}/cancel:
    get:
      operationId: cancelOrder
      parameters: [{$ref: "#/components/parameters/Id"}]
      responses: {200: {description: Cancelled}}
  /refunds:
    post:
      operationId: refund
      summary: Refund an order
      parameters: [{name: Idempotency-Key, in: header, schema: {type: string}}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Refund"}
      responses: {201: {description: Refunded}}
components:
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: integer}}
  securitySchemes:
    key: {type: apiKey, in: query, name: api_key}
  schemas:
    Refund:
      type: object
      required: [id, amount]
      properties:
        id: {type: string, readOnly: true}
        amount: {type: number, minimum: 0, exclusiveMinimum: true}
        reason: {type: string, nullable: true, pattern: "^(?!x)"}
        pin: {type: string, format: password}
        address: {$ref: "https://schemas.invalid/address.json"}
        parts: {type: array, items: {$ref: "#/components/schemas/Refund"}}
