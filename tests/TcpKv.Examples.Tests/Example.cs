namespace TcpKv.Examples.Tests;

internal static class Example
{
    /// <summary>Runs an example as its user would, with the model picked by configuration alone.</summary>
    public static ServerProcess Start(string name, string contender, params string[] options)
    {
        bool inline = contender == Contenders.EventLoopInline;
        string model = inline ? Contenders.EventLoop : contender;
        string program = ((string)AppContext.GetData("ExampleProgram")!).Replace("{0}", name);
        return ServerProcess.StartProgram(
            program, "Application started", ["--Port", "0", "--TcpServer:Model", model, "--TcpServer:InlineCompletions", $"{inline}", .. options]);
    }
}
