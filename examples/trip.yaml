version: 1
request: Plan a weekend in Bergen, and send me the outline
tasks:
  - {id: look, title: Look things up}
  - {id: trains, parent: look, title: Find a train, tool: find_train, seconds: 3, arguments: {city: Bergen}}
  - {id: hotel, parent: look, title: Find a hotel, tool: find_hotel, seconds: 5, arguments: {city: Bergen}}
  - {id: weather, title: Get the forecast, tool: forecast, seconds: 1, retries: 2, arguments: {city: Bergen}}
  - {id: pack, title: List what to pack, tool: packing_list, seconds: 2, depends_on: [weather], arguments: {sky: "${weather.sky}"}}
  - {id: send, title: Send the outline, tool: send_outline, seconds: 1, depends_on: [look, pack]}
