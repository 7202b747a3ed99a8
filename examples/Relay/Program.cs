// A relay that passes bytes both ways between each client and the server at --UpstreamHost and --UpstreamPort.
// With PostgreSQL on its usual port, try it with `psql -h 127.0.0.1 -p 7500`.
using System.Net;
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Relay;

var builder = Host.CreateApplicationBuilder(args);
builder.Services.AddSingleton<EndPoint>(
    new DnsEndPoint(builder.Configuration["UpstreamHost"] ?? "127.0.0.1", builder.Configuration.GetValue("UpstreamPort", 5432)));
builder.Services.AddTcpServer().Listen<RelayHandler>(builder.Configuration.GetValue("Port", 7500), new() { Name = "Relay" });
builder.Build().Run();
