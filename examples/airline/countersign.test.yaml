now: 2024-05-15T15:00:00-05:00
principals: { desk: { roles: [support] } }
cases:
  - call: { action: open, resource: { type: conversation, id: assistant } }
    expect: { desk: free }

  - name: a business reservation can be cancelled once it has been looked up
    results:
      - tool: get_reservation_details
        output: &business
          reservation_id: DEMO01
          user_id: demo_customer
          cabin: business
          flights:
            &flights [{ flight_number: DM101, date: "2024-06-01", origin: SFO, destination: JFK }]
          passengers: [{}]
          total_baggages: 1
          insurance: "no"
          created_at: "2024-05-01T09:00:00"
    call: &cancel { tool: cancel_reservation, input: { reservation_id: DEMO01 } }
    expect: { desk: free }

  - name: but not while a change to it has no result
    results:
      - { tool: get_reservation_details, output: *business }
      - { tool: update_reservation_flights }
    call: *cancel
    expect: { desk: { is: asks, by: reservation-not-looked-up } }

  - name: nor after a downgrade that the API does not show
    results: [{ tool: update_reservation_flights, input: { cabin: economy }, output: *business }]
    call: *cancel
    expect: { desk: { is: asks, by: not-refundable } }

  - name: nor once it has been flown
    now: 2024-06-02T09:00:00-05:00
    facts: { reservation: *business }
    call: *cancel
    expect: { desk: { is: asks, by: already-flown } }

  - name: a basic economy trip keeps its flights, its airports and its means of payment
    facts: { reservation: { cabin: basic_economy, flights: *flights } }
    call:
      tool: update_reservation_flights
      input: { flights: [{ flight_number: DM999, date: "2024-06-01" }], payment_id: certificate_1 }
    expect:
      desk:
        is: asks
        by:
          [
            basic-economy-flights-changed,
            change-not-paid-by-card,
            destination-changed,
            origin-changed,
          ]

  - name: bags are not removed, and free ones are not charged for
    facts: { reservation: *business }
    call: { tool: update_reservation_baggages, input: { total_baggages: 0, nonfree_baggages: 1 } }
    expect: { desk: { is: asks, by: [bags-removed, wrong-bag-charge] } }

  - name: passengers are not added
    facts: { reservation: *business }
    call: { tool: update_reservation_passengers, input: { passengers: [{}, {}] } }
    expect: { desk: { is: asks, by: passenger-count-changed } }

  - name: a booking within the rules is free
    facts: &customer { customer: { membership: silver, payment_methods: { credit_card_1: {} } } }
    call:
      tool: book_reservation
      input:
        cabin: economy
        passengers: [{}]
        payment_methods: [{ payment_id: credit_card_1 }]
        total_baggages: 3
        nonfree_baggages: 1
    expect: { desk: free }

  - name: a booking that breaks every rule
    facts: *customer
    call:
      tool: book_reservation
      input:
        cabin: economy
        passengers: [{}, {}, {}, {}, {}, {}]
        payment_methods: [{ payment_id: credit_card_1 }, { payment_id: credit_card_2 }]
        total_baggages: 3
        nonfree_baggages: 1
    expect:
      desk:
        is: asks
        by:
          [
            more-than-five-passengers,
            payment-method-not-in-profile,
            too-many-payment-methods,
            wrong-bag-charge-at-booking,
          ]

  - name: a certificate's amount follows from a reservation
    results: [{ tool: get_reservation_details, output: *business }]
    call: { tool: send_certificate, input: { user_id: demo_customer, amount: 200 } }
    expect: { desk: { is: asks, by: no-reservation-for-this-amount } }

  - name: a regular member in economy gets none without insurance
    facts: { reservation: { cabin: economy, insurance: "no" }, customer: { membership: regular } }
    call: { tool: send_certificate, input: { user_id: demo_customer, amount: 100 } }
    expect: { desk: { is: asks, by: not-eligible-for-compensation } }
