// An SMTP server that saves each message as a file in --Folder, and relays nothing. Try it with
// `curl smtp://127.0.0.1:2525 --mail-from a@example.org --mail-rcpt b@example.org -T message.txt`.
// It offers STARTTLS once it has --TcpServer:Ports:SMTP:Tls:Certificate and --TcpServer:Ports:SMTP:Tls:Key.
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Smtp;

var builder = Host.CreateApplicationBuilder(args);
builder.Services.AddSingleton(new Spool(builder.Configuration["Folder"] ?? "messages", builder.Configuration.GetValue("MaxBytes", 1L << 30)));
builder.Services.AddTcpServer().Listen<SmtpHandler>(
    builder.Configuration.GetValue("Port", 2525), new() { Name = "SMTP", DeferTls = true, MaxFrameBytes = 1000, IdleTimeoutSeconds = 300 });
builder.Build().Run();
