// An MQTT 3.1.1 broker: QoS 0 and 1, wildcards, keep-alive, last wills and take-over. It stores nothing, so every session
// is clean and no message is retained. Try it with `mosquitto_sub -t 'home/#'` and `mosquitto_pub -t home/door -m open`.
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Mqtt;

var builder = Host.CreateApplicationBuilder(args);
builder.Services.AddSingleton<Broker>();
builder.Services.AddSingleton(new Passwords(builder.Configuration["Password"], TimeProvider.System));
builder.Services.AddTcpServer().Listen<MqttHandler>(
    builder.Configuration.GetValue("Port", 1883), new() { Name = "MQTT", MaxFrameBytes = 1 << 20 });
builder.Build().Run();
