"""Simulated health systems. The diseases are real; the rates and links are only plausible."""

from etl.simulator.danish import write_danish
from etl.simulator.i2b2 import write_i2b2
from etl.simulator.lives import CANCER_CENTRE, EAST, NORTH, SOUTH, simulate
from etl.simulator.omop import write_omop
from etl.simulator.pcornet import write_pcornet

WRITERS = {"omop": write_omop, "i2b2": write_i2b2, "pcornet": write_pcornet, "danish": write_danish}

__all__ = ["CANCER_CENTRE", "EAST", "NORTH", "SOUTH", "WRITERS", "simulate"]
