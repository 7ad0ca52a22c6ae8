// Sends three readings a second to `edgead bridge`, and lights the LED during an anomaly.
//
// A model is trained on named columns. So first run with TRAINED false, which prints CSV, and
// record that. Then write model.h with `edgead inspect MODEL --c-header` and set TRAINED.
#include <edgead.h>

#include "model.h"

const bool TRAINED = true;
const int TEMPERATURE_PIN = A0, SOIL_PIN = A1, DOOR_PIN = 2;
const unsigned long PERIOD_MS = 1000;

uint8_t outgoing[EDGEAD_READINGS_SIZE(EDGEAD_COLUMNS)], incoming[EDGEAD_ALERT_SIZE];
edgead_node_t node;
edgead_receiver_t receiver;
unsigned long sampled_at;

void writeByte(void*, uint8_t value) { Serial.write(value); }

void sendFrame(float temperature, int soil, bool open) {
  edgead_begin(&node);
  edgead_put_float(&node, EDGEAD_COLUMN_TEMPERATURE, temperature);
  edgead_put_decimal(&node, EDGEAD_COLUMN_SOIL, soil, 0);
  edgead_put_state(&node, EDGEAD_COLUMN_DOOR,
                   open ? EDGEAD_STATE_DOOR_OPEN : EDGEAD_STATE_DOOR_SHUT);
  edgead_send(outgoing, edgead_finish(&node), writeByte, nullptr);
}

void printRow(float temperature, int soil, bool open) {
  Serial.print("greenhouse,");
  Serial.print(temperature);
  Serial.print(',');
  Serial.print(soil);
  Serial.println(open ? ",OPEN" : ",SHUT");
}

void setup() {
  Serial.begin(115200);
  pinMode(DOOR_PIN, INPUT_PULLUP);
  pinMode(LED_BUILTIN, OUTPUT);
  edgead_init(&node, "greenhouse", EDGEAD_SCHEMA, EDGEAD_COLUMNS, outgoing, sizeof outgoing);
  edgead_receiver_init(&receiver, incoming, sizeof incoming);
  if (!TRAINED) Serial.println("device,temperature,soil,door");
}

void loop() {
  while (Serial.available()) {
    const size_t length = edgead_receive(&receiver, Serial.read());
    edgead_alert_t alert;
    if (length && edgead_unpack_alert(&node, incoming, length, &alert) == EDGEAD_OK) {
      digitalWrite(LED_BUILTIN, alert.open & EDGEAD_ANOMALY ? HIGH : LOW);
    }
  }
  if (millis() - sampled_at < PERIOD_MS) return;
  sampled_at += PERIOD_MS;
  const float temperature = analogRead(TEMPERATURE_PIN) * 500.0 / 1024;  // 10 mV a degree, at 5 V
  (TRAINED ? sendFrame : printRow)(temperature, analogRead(SOIL_PIN), digitalRead(DOOR_PIN));
}
