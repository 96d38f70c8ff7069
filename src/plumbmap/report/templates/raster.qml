<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.22.0" styleCategories="Symbology">
  <pipe>
    {% macro entries(tag) %}
      {% for value, colour, alpha, label in stops %}
      <{{ tag }} value="{{ value }}" color="{{ colour }}" alpha="{{ alpha }}" label="{{ label }}"/>
      {% endfor %}
    {% endmacro %}
    {% if classes %}
    <rasterrenderer type="paletted" band="1" opacity="1">
      <colorPalette>{{ entries("paletteEntry") }}</colorPalette>
    </rasterrenderer>
    {% else %}
    <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" classificationMin="{{ stops[0][0] }}" classificationMax="100">
      <rastershader><colorrampshader colorRampType="INTERPOLATED">{{ entries("item") }}</colorrampshader></rastershader>
    </rasterrenderer>
    {% endif %}
  </pipe>
</qgis>
