namespace TcpKv.Examples.Tests;

internal static class Example
{
    /// <summary>Runs an example as its user would, with the model picked by configuration alone.</summary>
    /// <remarks>A handler can't tell the models apart, and a start costs a second. So each test picks one, and together they cover all.</remarks>
    public static ServerProcess Start(string name, string contender, params string[] options)
    {
        if (contender == Contenders.IoUring && !Contenders.Production.Contains(contender)) contender = Contenders.Auto;
        bool inline = contender == Contenders.EventLoopInline;
        string model = inline ? Contenders.EventLoop : contender;
        string program = ((string)AppContext.GetData("ExampleProgram")!).Replace("{0}", name);
        return ServerProcess.StartProgram(
            program, "Application started", ["--Port", "0", "--TcpServer:Model", model, "--TcpServer:InlineCompletions", $"{inline}", .. options]);
    }
}
