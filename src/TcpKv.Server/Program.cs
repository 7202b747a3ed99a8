using TcpKv.Services.Hosting;

return await ServerProgram.RunAsync(args);
