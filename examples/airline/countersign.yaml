# yaml-language-server: $schema=../../schema/bundle.json
#
# An airline's rules for its support desk. Each rule holds a call that breaks it, for the member of
# staff whom the assistant is helping. Add `approvers` to the obligation to ask a supervisor instead.
version: 1

agents:
  assistant:
    attach: { secret: BACKEND_KEY }
    tools:
      - { name: get_user_details, effect: read }
      - { name: get_reservation_details, effect: read }
      - { name: list_all_airports, effect: read }
      - { name: search_direct_flight, effect: read }
      - { name: search_onestop_flight, effect: read }
      - { name: calculate, effect: read }
      - { name: think, effect: read }
      - { name: transfer_to_human_agents, effect: internal-write }

      - name: book_reservation
        effect: external-write
        facts:
          customer: &customer
            from: get_user_details
            where: result.input.user_id == input.user_id

      - name: cancel_reservation
        effect: external-write
        facts:
          # Every write returns the reservation as it then is.
          reservation: &reservation
            from: &reservation-tools
              - get_reservation_details
              - book_reservation
              - cancel_reservation
              - update_reservation_baggages
              - update_reservation_flights
              - update_reservation_passengers
            where: result.output.reservation_id == input.reservation_id
          # After a change of cabin this API still shows the old one, so these say what was asked for.
          toBasic: &to-basic
            from: update_reservation_flights
            where: result.output.reservation_id == input.reservation_id && result.input.cabin == "basic_economy"
          toEconomy: &to-economy
            from: update_reservation_flights
            where: result.output.reservation_id == input.reservation_id && result.input.cabin == "economy"
          toBusiness: &to-business
            from: update_reservation_flights
            where: result.output.reservation_id == input.reservation_id && result.input.cabin == "business"

      - name: update_reservation_flights
        effect: external-write
        facts:
          reservation: *reservation
          toBasic: *to-basic
          toEconomy: *to-economy
          toBusiness: *to-business
          # The input names flights by number alone, so their airports come from the searches.
          firstDirect:
            from: search_direct_flight
            where: result.output.exists(f, f.flight_number == input.flights[0].flight_number)
          lastDirect:
            from: search_direct_flight
            where: result.output.exists(f, f.flight_number == input.flights[size(input.flights) - 1].flight_number)
          firstOneStop:
            from: search_onestop_flight
            where: result.output.exists(trip, trip[0].flight_number == input.flights[0].flight_number)
          lastOneStop:
            from: search_onestop_flight
            where: result.output.exists(trip, trip[1].flight_number == input.flights[size(input.flights) - 1].flight_number)

      - name: update_reservation_baggages
        effect: external-write
        facts:
          reservation: *reservation
          toBasic: *to-basic
          toEconomy: *to-economy
          toBusiness: *to-business
          customer:
            from: get_user_details
            where: input.reservation_id in result.output.reservations

      - name: update_reservation_passengers
        effect: external-write
        facts: { reservation: *reservation }

      - name: send_certificate
        effect: external-write
        facts:
          customer: *customer
          # The amount is 50 for each passenger of a delayed flight, and 100 of a cancelled one.
          reservation:
            from: *reservation-tools
            where: >-
              result.output.user_id == input.user_id
              && [50, 100].exists(each, input.amount == each * size(result.output.passengers))

roles:
  support:
    permissions:
      - { action: open, resourceType: conversation }
      - { action: execute, resourceType: tool }

restrictions:
  - id: reservation-not-looked-up
    action: execute
    resourceType: tool
    ids:
      - cancel_reservation
      - update_reservation_baggages
      - update_reservation_flights
      - update_reservation_passengers
    when: "!has(facts.reservation)"
    obligations: &ask [{ kind: requires-approval }]

  # Booking

  - id: more-than-five-passengers
    action: execute
    resourceType: tool
    ids: [book_reservation]
    when: size(input.passengers) > 5
    obligations: *ask

  - id: too-many-payment-methods
    action: execute
    resourceType: tool
    ids: [book_reservation]
    when: >-
      size(input.payment_methods.filter(p, p.payment_id.startsWith("certificate_"))) > 1
      || size(input.payment_methods.filter(p, p.payment_id.startsWith("credit_card_"))) > 1
      || size(input.payment_methods.filter(p, p.payment_id.startsWith("gift_card_"))) > 3
    obligations: *ask

  - id: payment-method-not-in-profile
    action: execute
    resourceType: tool
    ids: [book_reservation]
    when: >-
      !(has(facts.customer) && input.payment_methods.all(p, p.payment_id in facts.customer.payment_methods))
    obligations: *ask

  - id: wrong-bag-charge-at-booking
    action: execute
    resourceType: tool
    ids: [book_reservation]
    when: >-
      has(facts.customer) && ![facts.customer.membership]
        .map(tier, size(input.passengers) * {
          "regular": {"basic_economy": 0, "economy": 1, "business": 2},
          "silver": {"basic_economy": 1, "economy": 2, "business": 3},
          "gold": {"basic_economy": 2, "economy": 3, "business": 3}
        }[tier][input.cabin])
        .map(free, input.total_baggages - double(free))
        .exists(extra, input.nonfree_baggages == (extra > 0.0 ? extra : 0.0))
    obligations: *ask

  # Changes

  - id: basic-economy-flights-changed
    action: execute
    resourceType: tool
    ids: [update_reservation_flights]
    when: >-
      has(facts.reservation)
      && (has(facts.toBasic) || (facts.reservation.cabin == "basic_economy" && !has(facts.toEconomy) && !has(facts.toBusiness)))
      && input.flights.map(f, [f.flight_number, f.date]) != facts.reservation.flights.map(f, [f.flight_number, f.date])
    obligations: *ask

  - id: origin-changed
    action: execute
    resourceType: tool
    ids: [update_reservation_flights]
    when: >-
      has(facts.reservation) && !(facts.reservation.flights
          + (has(facts.firstDirect) ? facts.firstDirect : [])
          + (has(facts.firstOneStop) ? facts.firstOneStop.map(trip, trip[0]) : []))
        .exists(f, f.flight_number == input.flights[0].flight_number
          && f.origin == facts.reservation.flights[0].origin)
    obligations: *ask

  - id: destination-changed
    action: execute
    resourceType: tool
    ids: [update_reservation_flights]
    when: >-
      has(facts.reservation) && !(facts.reservation.flights
          + (has(facts.lastDirect) ? facts.lastDirect : [])
          + (has(facts.lastOneStop) ? facts.lastOneStop.map(trip, trip[1]) : []))
        .exists(f, f.flight_number == input.flights[size(input.flights) - 1].flight_number
          && f.destination == facts.reservation.flights[size(facts.reservation.flights) - 1].destination)
    obligations: *ask

  - id: change-not-paid-by-card
    action: execute
    resourceType: tool
    ids: [update_reservation_flights]
    when: '!(input.payment_id.startsWith("credit_card_") || input.payment_id.startsWith("gift_card_"))'
    obligations: *ask

  - id: bags-removed
    action: execute
    resourceType: tool
    ids: [update_reservation_baggages]
    when: has(facts.reservation) && input.total_baggages < facts.reservation.total_baggages
    obligations: *ask

  # If the customer was not looked up, the charge must be right for some tier.
  - id: wrong-bag-charge
    action: execute
    resourceType: tool
    ids: [update_reservation_baggages]
    when: >-
      has(facts.reservation) && !(has(facts.customer) ? [facts.customer.membership] : ["regular", "silver", "gold"])
        .map(tier, size(facts.reservation.passengers) * {
          "regular": {"basic_economy": 0, "economy": 1, "business": 2},
          "silver": {"basic_economy": 1, "economy": 2, "business": 3},
          "gold": {"basic_economy": 2, "economy": 3, "business": 3}
        }[tier][has(facts.toBasic) ? "basic_economy" : has(facts.toEconomy) ? "economy"
          : has(facts.toBusiness) ? "business" : facts.reservation.cabin])
        .map(free, input.total_baggages - double(free))
        .exists(extra, input.nonfree_baggages == (extra > 0.0 ? extra : 0.0))
    obligations: *ask

  - id: passenger-count-changed
    action: execute
    resourceType: tool
    ids: [update_reservation_passengers]
    when: has(facts.reservation) && size(input.passengers) != size(facts.reservation.passengers)
    obligations: *ask

  # Cancellation. The airline's dates and times are in EST, and have no zone.

  - id: already-flown
    action: execute
    resourceType: tool
    ids: [cancel_reservation]
    when: >-
      has(facts.reservation) && facts.reservation.flights.exists(f, timestamp(f.date + "T23:59:59-05:00") < now)
    obligations: *ask

  # No tool shows that the airline has cancelled a flight, so a person decides that exception.
  - id: not-refundable
    action: execute
    resourceType: tool
    ids: [cancel_reservation]
    when: >-
      has(facts.reservation) && !(
        ((facts.reservation.cabin == "business" || has(facts.toBusiness)) && !has(facts.toEconomy) && !has(facts.toBasic))
        || facts.reservation.insurance == "yes"
        || now - timestamp(facts.reservation.created_at + "-05:00") <= duration("24h"))
    obligations: *ask

  # Compensation

  - id: no-reservation-for-this-amount
    action: execute
    resourceType: tool
    ids: [send_certificate]
    when: "!has(facts.reservation)"
    obligations: *ask

  - id: not-eligible-for-compensation
    action: execute
    resourceType: tool
    ids: [send_certificate]
    when: >-
      has(facts.reservation) && !(
        facts.reservation.cabin == "business"
        || facts.reservation.insurance == "yes"
        || (has(facts.customer) && facts.customer.membership in ["silver", "gold"]))
    obligations: *ask
