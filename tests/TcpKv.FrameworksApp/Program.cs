using System.Net;
using Microsoft.AspNetCore.Server.Kestrel.Core;
using TcpKv.FrameworksApp;

if (args is ["call", string grpcUrl, string hubUrl])
    return await Clients.CallAsync(grpcUrl, hubUrl);

var builder = WebApplication.CreateSlimBuilder(args);
int port = builder.Configuration.GetValue<int>("Port"), grpcPort = builder.Configuration.GetValue<int>("GrpcPort");
builder.Logging.SetMinimumLevel(LogLevel.Warning);
builder.WebHost.ConfigureKestrel(kestrel =>
{
    kestrel.Listen(IPAddress.Loopback, grpcPort, listen => listen.Protocols = HttpProtocols.Http2);
    kestrel.Listen(IPAddress.Loopback, port);
});
builder.Services.AddHttpForwarder().AddSignalR().Services.AddGrpc();

var app = builder.Build();
app.MapGrpcService<EchoService>();
app.MapHub<EchoHub>("/hub");
app.MapGet("/origin", () => "from the origin");
app.MapForwarder("/proxy", $"http://127.0.0.1:{port}", "/origin");
Workloads.AddTo(app);
await app.RunAsync();
return 0;
