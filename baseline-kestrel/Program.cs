using TcpKv.KestrelBaseline;
using TcpKv.Services.Hosting;

return await ServerProgram.RunAsync(args, Baseline.Edition);
