namespace TcpKv.Cli.Compare;

internal static partial class Suites
{
    static partial void AddScale(List<ISuite> suites) => suites.Add(new ScaleSuite());
}
