<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.22.0" styleCategories="Symbology">
  <renderer-v2 {% if field %}type="categorizedSymbol" attr="{{ field }}"{% else %}type="singleSymbol"{% endif %}>
    {% if field %}
    <categories>
      {% for value in symbols %}
      <category symbol="{{ loop.index0 }}" value="{{ value }}" label="{{ value }}" render="true"/>
      {% endfor %}
    </categories>
    {% endif %}
    <symbols>
      {% for s in symbols.values() %}
      <symbol name="{{ loop.index0 }}" type="{{ s.kind }}" alpha="1">
        <layer class="Simple{{ s.kind | capitalize }}" enabled="1">
          <Option type="Map">
            {% if s.kind == "line" %}
            <Option name="line_color" type="QString" value="{{ s.rgb }},255"/>
            <Option name="line_width" type="QString" value="{{ s.width }}"/>
            {% else %}
            <Option name="color" type="QString" value="{{ s.rgb }},{{ s.alpha }}"/>
            <Option name="outline_color" type="QString" value="{{ s.rgb }},255"/>
            <Option name="outline_style" type="QString" value="{{ 'solid' if s.width else 'no' }}"/>
            <Option name="outline_width" type="QString" value="{{ s.width }}"/>
            <Option name="size" type="QString" value="{{ s.size }}"/>
            {% endif %}
          </Option>
        </layer>
      </symbol>
      {% endfor %}
    </symbols>
  </renderer-v2>
</qgis>
