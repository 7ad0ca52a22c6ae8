// For the workstation: prints a CSV log of the healthy pump, to train on.
#include <stdio.h>

#include "pump.h"

int main(void) {
  puts(
      "device,flow,pressure,suction,current,voltage,speed,torque,winding_temp,bearing_temp,"
      "oil_temp,oil_pressure,vibration_x,vibration_y,vibration_z,bypass,litres");
  for (int row = 0; row < 4000; ++row) {
    pump_reading_t reading;
    pump_read(&reading, false);
    printf("pump1");
    for (int i = 0; i < SENSORS; ++i) printf(",%g", reading.sensors[i]);
    printf(",%s,%.1f\n", reading.bypass_open ? "OPEN" : "CLOSED", reading.decilitres / 10.0);
  }
}
