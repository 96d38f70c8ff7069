"""What is made of a predicted scene: masks, zones and areas."""
